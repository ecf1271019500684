# The protos that must stay compatible: the API, and the stored format. Paths are from the repository's root.
version: v2
modules:
  - path: proto
  - path: sidecar
    includes:
      - sidecar/sendlatch_sidecar/core
