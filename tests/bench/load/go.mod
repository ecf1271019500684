module sendlatch.example/bench

go 1.26.0

require (
	go.etcd.io/etcd/api/v3 v3.7.5
	google.golang.org/grpc v1.86.0
	google.golang.org/protobuf v1.36.12
	sendlatch.example/client v0.0.0
)

require (
	github.com/golang/protobuf v1.5.4 // indirect
	github.com/grpc-ecosystem/grpc-gateway/v2 v2.29.0 // indirect
	golang.org/x/net v0.64.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.44.0 // indirect
	google.golang.org/genproto/googleapis/api v0.0.0-20260921155816-b14227669459 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20260921155816-b14227669459 // indirect
)

replace sendlatch.example/client => ../../../client/go
