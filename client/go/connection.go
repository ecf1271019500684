package sendlatch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"regexp"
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
)

// Config says where the sidecar is and who is calling. The zero value reads the environment.
type Config struct {
	Target    string        // A socket's path, unix:PATH or HOST:PORT. Default: SENDLATCH_TARGET.
	Token     string        // Default, unless TokenFile is given: SENDLATCH_TOKEN.
	TokenFile string        // Read for each call, so that it can be rotated. Default: SENDLATCH_TOKEN_FILE.
	TLS       *tls.Config   // Default: SENDLATCH_TLS_CA, _CERT and _KEY; without them, no TLS to a socket or loopback.
	Timeout   time.Duration // How long a call keeps trying a sidecar that is away or busy. Default: 10 s.
}

var socketPath = regexp.MustCompile(`^[/.]|^[^:]*(/[^:]*|\.sock)$`)

func (c Config) withDefaults() (Config, error) {
	if c.Target == "" {
		c.Target = os.Getenv("SENDLATCH_TARGET")
	}
	if c.Token == "" && c.TokenFile == "" {
		c.Token, c.TokenFile = os.Getenv("SENDLATCH_TOKEN"), os.Getenv("SENDLATCH_TOKEN_FILE")
	}
	if c.Timeout == 0 {
		c.Timeout = 10 * time.Second
	}
	if c.Target = strings.TrimSpace(c.Target); c.Target == "" || c.Token+c.TokenFile == "" {
		return c, errors.New("set SENDLATCH_TARGET, and SENDLATCH_TOKEN or SENDLATCH_TOKEN_FILE")
	}
	if strings.HasPrefix(c.Target, "http://") || strings.HasPrefix(c.Target, "https://") {
		return c, fmt.Errorf("the target is unix:PATH or HOST:PORT, and not a URL such as %s", c.Target)
	}
	_, err := c.token()
	if err == nil && c.TLS == nil && !c.isSocket() {
		c.TLS, err = tlsFromEnvironment()
	}
	return c, err
}

func (c Config) isSocket() bool {
	return strings.HasPrefix(c.Target, "unix:") || socketPath.MatchString(c.Target)
}

func (c Config) token() (string, error) {
	token := c.Token
	if token == "" {
		text, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return "", fmt.Errorf("cannot read the token: %w", err)
		}
		token = strings.TrimPrefix(string(text), "\ufeff")
	}
	if token = strings.TrimSpace(token); token == "" {
		return "", errors.New("the token is empty")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", errors.New("the token has a line break or a character that is not ASCII")
	}
	return token, nil
}

func (c Config) withToken(ctx context.Context) (context.Context, error) {
	token, err := c.token()
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), nil
}

func (c Config) open() (*grpc.ClientConn, error) {
	host, _, _ := net.SplitHostPort(c.Target)
	security := credentials.NewTLS(c.TLS)
	if c.TLS == nil && (c.isSocket() || host == "localhost" || net.ParseIP(host).IsLoopback()) {
		security = insecure.NewCredentials()
	}
	reconnect := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
		// Without pings, a call on a dead connection waits for ever. The sidecar allows one every 30 s.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 35 * time.Second, Timeout: 15 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithUnaryInterceptor(c.unary),
		grpc.WithStreamInterceptor(c.stream),
	}
	if !socketPath.MatchString(c.Target) {
		return grpc.NewClient(c.Target, options...)
	}
	// gRPC reads a target as a URL, in which a path's % or # would mean something else.
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", c.Target)
	}
	return grpc.NewClient("passthrough:///localhost", append(options, grpc.WithContextDialer(dial))...)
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
