# An agent, a sidecar with its mailer, and Mailpit as the mail server. See docs/deploy.md.
name: sendlatch

x-confined: &confined
  image: sendlatch
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # Once: makes the configuration and keys, and hands the agent its own token and nothing else.
  setup:
    <<: *confined
    build: { context: .., dockerfile: deploy/Dockerfile }
    network_mode: none
    command:
      - sh
      - -ec
      - |
        test -f /etc/sendlatch/sendlatch.toml || sendlatch init /etc/sendlatch --save-tokens
        install -m 440 /etc/sendlatch/agent.token /run/agent/token
    volumes: ["config:/etc/sendlatch", "agent-token:/run/agent"]

  sidecar:
    <<: *confined
    command: [sendlatch, serve, --web, "0.0.0.0:8750", --mail, "smtp://127.0.0.1:1025"]
    environment:
      SENDLATCH_PUBLIC_URL: http://127.0.0.1:8750
      SENDLATCH_TOKEN_FILE: /etc/sendlatch/reviewer.token # For `docker compose exec sidecar sendlatch ...`
    depends_on:
      setup: { condition: service_completed_successfully }
    volumes: ["config:/etc/sendlatch:ro", "data:/var/lib/sendlatch", "socket:/run/sendlatch"]
    tmpfs: [/tmp]
    networks: [mail]
    ports: ["127.0.0.1:8750:8750", "127.0.0.1:8025:8025"]
    healthcheck: { test: [CMD, sendlatch, health, --ready], interval: 5s }
    stop_grace_period: 30s
    restart: unless-stopped

  # In the sidecar's network namespace, with SMTP on its loopback alone.
  mailpit:
    image: axllent/mailpit:v1.27
    command: [--smtp, "127.0.0.1:1025", --listen, "0.0.0.0:8025", --disable-version-check]
    network_mode: service:sidecar

  # Put your agent's image and command here. It has the socket and its token.
  agent:
    <<: *confined
    user: "10002:10000"
    command:
      - python
      - -c
      - |
        from sendlatch import Client, compose
        client = Client()
        email = compose(sender="bot@acme.example", to="team@acme.example", subject="Week 1", text="All green.")
        print(client.wait(client.request(email, send=True).id).state.name)
    environment:
      SENDLATCH_TARGET: unix:/run/sendlatch/gate.sock
      SENDLATCH_TOKEN_FILE: /run/agent/token
    depends_on:
      sidecar: { condition: service_healthy }
    volumes: ["socket:/run/sendlatch:ro", "agent-token:/run/agent:ro"]
    networks: [agent]

networks: { agent: {}, mail: {} }
volumes: { agent-token: {}, config: {}, data: {}, socket: {} }
