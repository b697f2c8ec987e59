"""Configure TLS certificate verification."""

import os
import ssl

import certifi
import truststore

from rfb_assets.errors import RfbError


def create_tls_context() -> ssl.SSLContext:
    """Return a context that trusts the system store, and the bundle in SSL_CERT_FILE or else certifi's.

    The system store is where a corporate TLS proxy's certificate is installed.
    """
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    bundle_path = os.environ.get("SSL_CERT_FILE") or certifi.where()
    try:
        context.load_verify_locations(bundle_path)
    except OSError as error:
        raise RfbError(f"SSL_CERT_FILE is {bundle_path}, which is not a PEM file of certificates.") from error
    return context
