"""Certificates for a sidecar on loopback, its client, and a stranger."""

import trustme


def write_certificates(folder, mutual):
    """Writes ca, server, client, other-ca and other, each but the authorities with NAME-key. Gives the [tls] table."""
    authority, stranger = trustme.CA(), trustme.CA()
    pems = {"ca": authority.cert_pem, "other-ca": stranger.cert_pem}
    issued = {
        "server": authority.issue_cert("127.0.0.1"),
        "client": authority.issue_cert("agent"),
        "other": stranger.issue_cert("agent"),
    }
    for name, certificate in issued.items():
        pems |= {name: certificate.cert_chain_pems[0], f"{name}-key": certificate.private_key_pem}
    for name, pem in pems.items():
        pem.write_to_path(folder / name)
    return f'[tls]\ncert = "{folder}/server"\nkey = "{folder}/server-key"\n' + f'client_ca = "{folder}/ca"' * mutual
