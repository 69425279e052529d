# yaml-language-server: $schema=../../schemas/config.schema.json
#
# A whole service with no code. Install the package as its README says, then:
#   npm install nodemailer @confluentinc/schemaregistry
#   npx kafka-rss-source run --config config.yaml
name: ${NAME:-news}
topic: ${NAME:-news}
deadLetterTopic: ${NAME:-news}.dead
kafka:
  brokers: ${KAFKA_BROKERS}

pollIntervalMs: ${POLL_MS:-60000}
feeds:
  - id: world
    url: ${WORLD_FEED}
    transform:
      route: { words: [flood, storm], topic: "${NAME:-news}.weather" }
  - id: partner
    url: ${PARTNER_FEED}

format:
  avro:
    registry:
      url: ${REGISTRY_URL}
      username: ${REGISTRY_USER}
      password: ${REGISTRY_PASSWORD}

slas:
  - name: daily volume
    feeds: [world] # A replica counts only the feeds that it polls, so with several, give each SLA one feed.
    minItems: ${MIN_ITEMS:-100}
    windowMs: 86400000
    timezone: Europe/Paris

alerts:
  groupMs: ${ALERT_GROUP_MS:-30000}
  webhook:
    url: ${SLACK_WEBHOOK_URL}
    format: slack
  email:
    transport: ${SMTP_URL} # smtps://user:password@mail.example.org
    from: rss@example.org
    to: ops@example.org

archive:
  directory: ${ARCHIVE_DIRECTORY:-/var/lib/rss}
  retentionMs: 2592000000 # 30 days
