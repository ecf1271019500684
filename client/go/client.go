// Package sendlatch is a thin client for the sendlatch gate. Consume is its only way to an email to send.
package sendlatch

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "sendlatch.example/client/gen/sendlatch/v1"
)

// Config says where the sidecar is and who is calling. The zero value reads the environment.
type Config struct {
	Target  string        // unix:PATH or HOST:PORT. Default: SENDLATCH_TARGET.
	Token   string        // Default: SENDLATCH_TOKEN, or the file that SENDLATCH_TOKEN_FILE names.
	TLS     *tls.Config   // Default: SENDLATCH_TLS_CA, _CERT and _KEY; without them, no TLS to a socket or loopback.
	Timeout time.Duration // How long a call keeps trying a sidecar that is away or busy. Default: 10 s.
}

// Client is safe to share between goroutines.
type Client struct {
	// Gate has every RPC, with the token and retries. To send, use Client.Consume, which checks the claim.
	Gate       pb.GateServiceClient
	connection *grpc.ClientConn
}

// retryUntil is the context key of a time until which a call is repeated, even past Config.Timeout.
type retryUntil struct{}

// Denied is the error of a Consume that gave nothing to send.
type Denied struct{ *pb.Denial }

func (d *Denied) Error() string {
	return strings.TrimPrefix(d.GetReason().String(), "DENIAL_REASON_") + ": " + d.GetMessage()
}

// Dial makes a client. It connects at the first call.
func Dial(config Config) (*Client, error) {
	if config.Target == "" {
		config.Target = os.Getenv("SENDLATCH_TARGET")
	}
	if config.Token == "" {
		config.Token = os.Getenv("SENDLATCH_TOKEN")
	}
	if path := os.Getenv("SENDLATCH_TOKEN_FILE"); config.Token == "" && path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("sendlatch: %w", err)
		}
		config.Token = strings.TrimPrefix(string(text), "\ufeff")
	}
	if config.Target == "" || config.Token == "" {
		return nil, errors.New("sendlatch: set SENDLATCH_TARGET, and SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE")
	}
	if config.Timeout == 0 {
		config.Timeout = 10 * time.Second
	}
	if config.TLS == nil && !strings.HasPrefix(config.Target, "unix:") {
		var err error
		if config.TLS, err = tlsFromEnvironment(); err != nil {
			return nil, fmt.Errorf("sendlatch: %w", err)
		}
	}
	security := credentials.NewTLS(config.TLS)
	if config.TLS == nil && isLocal(config.Target) {
		security = insecure.NewCredentials()
	}
	withToken := func(ctx context.Context) context.Context {
		return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+strings.TrimSpace(config.Token))
	}
	unary := func(ctx context.Context, method string, request, reply any, on *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		// Every RPC is safe to repeat unchanged, and Consume's attempt id recovers a lost reply.
		giveUp := time.Now().Add(config.Timeout)
		if until, ok := ctx.Value(retryUntil{}).(time.Time); ok && until.After(giveUp) {
			giveUp = until
		}
		for ; ; time.Sleep(100 * time.Millisecond) {
			var trailer metadata.MD
			err := invoke(withToken(ctx), method, request, reply, on, append(slices.Clip(options), grpc.Trailer(&trailer))...)
			busy := err != nil && slices.Contains(trailer.Get("sendlatch-reason"), "BUSY")
			if !(busy || status.Code(err) == codes.Unavailable) || time.Now().After(giveUp) {
				return err
			}
		}
	}
	stream := func(ctx context.Context, about *grpc.StreamDesc, on *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		return open(withToken(ctx), about, on, method, options...)
	}
	reconnect := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}
	connection, err := grpc.NewClient(config.Target,
		grpc.WithTransportCredentials(security),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
		// Without pings, a call on a dead connection waits for ever. The sidecar allows one every 30 s.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 35 * time.Second, Timeout: 15 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithUnaryInterceptor(unary),
		grpc.WithStreamInterceptor(stream),
	)
	if err != nil {
		return nil, fmt.Errorf("sendlatch: %w", err)
	}
	return &Client{Gate: pb.NewGateServiceClient(connection), connection: connection}, nil
}

func tlsFromEnvironment() (*tls.Config, error) {
	ca, cert := os.Getenv("SENDLATCH_TLS_CA"), os.Getenv("SENDLATCH_TLS_CERT")
	if ca == "" && cert == "" {
		return nil, nil
	}
	config := &tls.Config{}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.Join(errors.New("SENDLATCH_TLS_CA gives no certificate"), err)
		}
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, os.Getenv("SENDLATCH_TLS_KEY"))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func isLocal(target string) bool {
	host, _, _ := net.SplitHostPort(target)
	return strings.HasPrefix(target, "unix:") || host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Close ends the connection.
func (c *Client) Close() error { return c.connection.Close() }

// Consume claims the one right to send this email. A denial is a *Denied.
func (c *Client) Consume(ctx context.Context, grantID string, action *pb.EmailAction) (*Dispatchable, error) {
	return c.consume(ctx, &pb.ConsumeRequest{GrantId: grantID, Candidate: &pb.ConsumeRequest_Action{Action: action}})
}

// ConsumeFingerprint is Consume for a worker that found the grant by List or Watch.
func (c *Client) ConsumeFingerprint(ctx context.Context, grantID, fingerprint string) (*Dispatchable, error) {
	return c.consume(ctx, &pb.ConsumeRequest{GrantId: grantID, Candidate: &pb.ConsumeRequest_Fingerprint{Fingerprint: fingerprint}})
}

func (c *Client) consume(ctx context.Context, request *pb.ConsumeRequest) (*Dispatchable, error) {
	request.AttemptId, request.Render = rand.Text(), true
	since := time.Now()
	response, err := c.Gate.Consume(ctx, request)
	if err != nil {
		return nil, err
	}
	if response.GetClaim() == nil {
		return nil, &Denied{response.GetDenial()}
	}
	return fromClaim(c.Gate, response.GetClaim(), since)
}
