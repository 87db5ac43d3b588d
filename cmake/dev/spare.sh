#!/usr/bin/env bash
# Runs a test on a second set of servers, which it may stop while other tests use the first.
set -euo pipefail

# Listing the tests needs no servers.
if [[ ${OUTBOX_ON_SPARE_SERVERS:-} ]]; then
  OUTBOX_SERVERS=$OUTBOX_SERVERS/spare
  [[ -e $OUTBOX_SERVERS/addresses ]] || "$OUTBOX_SERVER_TOOL" create set "$OUTBOX_SERVERS"
  "$OUTBOX_SERVER_TOOL" start "$OUTBOX_SERVERS"
  eval "$(<"$OUTBOX_SERVERS/addresses")"
fi
exec "$@"
