# `make clients` installs these plugins and runs `buf generate` here.
version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: sendlatch.example/client/gen
plugins:
  - local: protoc-gen-go
    out: ../client/go/gen
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: ../client/go/gen
    opt: paths=source_relative
  - local: protoc-gen-es
    out: ../client/typescript/src/gen
    opt: [target=ts, import_extension=js]
