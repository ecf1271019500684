"""What the sidecar signs, as the `typ` of each signature names it."""

CHECKPOINT = "sendlatch-checkpoint"
RECEIPT = "sendlatch-receipt"
