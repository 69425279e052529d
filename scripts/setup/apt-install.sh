#!/bin/sh
# Usage: apt-install.sh 'PACKAGES' 'SERVICES', as root.
# Debian starts a server when it installs it and again at every boot. The tests start their own, so prevent both.
set -eu

# Parts of the set-up can run side by side, but apt cannot.
exec 9<"$0"
flock 9

policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
  trap 'rm -f "$policy"' EXIT
  trap 'exit 1' HUP INT TERM
  printf '#!/bin/sh\nexit 101\n' >"$policy"
  chmod +x "$policy"
fi

export DEBIAN_FRONTEND=noninteractive
# One unreachable third-party source fails the update, yet leaves Debian's own lists usable.
apt-get update -qq || true
apt-get install -y -qq --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 $1

for service in $2; do
  systemctl disable "$service" 2>/dev/null || update-rc.d "$service" disable 2>/dev/null || true
done
