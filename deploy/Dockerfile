# From the top of the checkout: docker build -f deploy/Dockerfile -t sendlatch .
FROM python:3.12-slim AS build
COPY . /src
RUN python -m venv /opt/sendlatch \
 && /opt/sendlatch/bin/pip install --no-cache-dir --constraint /src/requirements.lock '/src[postgres,slack]' \
 && /opt/sendlatch/bin/pip uninstall --yes pip

FROM python:3.12-slim
COPY --from=build /opt/sendlatch /opt/sendlatch
# A new named volume takes these owners and modes. Agents run as another user in the group 10000.
RUN install -d -o 10001 -g 10000 -m 700 /etc/sendlatch /var/lib/sendlatch \
 && install -d -o 10001 -g 10000 -m 750 /run/sendlatch /run/agent
ENV PATH=/opt/sendlatch/bin:/usr/local/bin:/usr/bin:/bin \
    SENDLATCH_CONFIG=/etc/sendlatch/sendlatch.toml \
    SENDLATCH_LISTEN=unix:/run/sendlatch/gate.sock \
    SENDLATCH_TARGET=unix:/run/sendlatch/gate.sock \
    SENDLATCH_STORE=sqlite:/var/lib/sendlatch/sendlatch.db \
    SENDLATCH_AUDIT__CHECKPOINTS=/var/lib/sendlatch/checkpoints.jws
USER 10001:10000
CMD ["sendlatch", "serve"]
