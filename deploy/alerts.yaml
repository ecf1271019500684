# Example Prometheus rules. Every sidecar on a store reports the same gauges, so they take the maximum.
groups:
  - name: sendlatch
    rules:
      - alert: SendlatchStoreDown
        expr: sendlatch_store_up == 0
        for: 1m
        annotations:
          summary: The store is failing, so nothing is approved or sent.
      - alert: SendlatchFault
        expr: sendlatch_fault{part!~"store|pause"} == 1
        for: 5m
        annotations:
          summary: A file cannot be loaded, policies differ, or background work fails. Run `sendlatch health`.
      - alert: SendlatchUncertainSends
        expr: max by (tenant) (sendlatch_grants{state="UNCERTAIN"}) > 0
        for: 15m
        annotations:
          summary: An email may or may not have gone. Settle it with `sendlatch resolve`.
      - alert: SendlatchReviewIsSlow
        expr: max by (tenant) (sendlatch_oldest_pending_seconds) > 24 * 3600
        annotations:
          summary: A request has waited a day for a reviewer.
      - alert: SendlatchMailerPaused
        expr: sendlatch_mailer_paused == 1
        for: 10m
        annotations:
          summary: A mailbox has paused, and the review page says why. Approvals expire if it lasts.
      - alert: SendlatchChangedEmail
        expr: increase(sendlatch_decisions_total{kind="denied", reason="CHANGED"}[10m]) > 0
        annotations:
          summary: Something tried to send another email than the approved one.
      - alert: SendlatchCheckpointFailing
        expr: sendlatch_checkpoint_failing == 1
        annotations:
          summary: The audit chain does not extend its last checkpoint, or cannot be signed.
      - alert: SendlatchSlowCalls
        expr: histogram_quantile(0.99, sum by (le) (rate(sendlatch_call_seconds_bucket{method="Consume"}[5m]))) > 1
        for: 10m
        annotations:
          summary: Consume is slow. Look at the store's disk and locks.
