# Runs config.yaml. The image is yours: Node, with the packages that config.yaml names installed in its working folder.
#   kubectl create configmap news --from-file=config.yaml
#   kubectl create secret generic news --from-env-file=news.env    # the variables of config.yaml
apiVersion: apps/v1
kind: StatefulSet # for the archive's volume; without an archive, a Deployment will do
metadata:
  name: news
spec:
  serviceName: news
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: news }
  template:
    metadata:
      labels: { app: news }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        prometheus.io/path: /metrics
    spec:
      # A stop takes at most stopTimeoutMs (10 s) to commit, the longer of that and 10 s to leave Kafka, and the longer
      # of that and 8 s for the last alerts and the archive. That is 30 s, and 5 s are spare.
      terminationGracePeriodSeconds: 35
      securityContext: { runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: source
          image: registry.example.org/news:1
          # Not through npx or a shell, so that SIGTERM reaches the process itself.
          command: [node_modules/.bin/kafka-rss-source]
          args: [run, --config, /etc/rss/config.yaml, --host, 0.0.0.0, --json]
          envFrom:
            - secretRef: { name: news }
          ports:
            - { name: http, containerPort: 9464 }
          # The port opens before the registry and Kafka are asked, so this covers only loading Node and the config.
          startupProbe:
            httpGet: { path: /live, port: http }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /live, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Holds up a rollout while a new process cannot deliver.
          readinessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          volumeMounts:
            - { name: config, mountPath: /etc/rss }
            - { name: archive, mountPath: /var/lib/rss }
      volumes:
        - { name: config, configMap: { name: news } }
  volumeClaimTemplates:
    - metadata: { name: archive }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
