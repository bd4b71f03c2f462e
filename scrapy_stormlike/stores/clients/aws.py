"""Requests to Amazon OpenSearch Service, signed with Signature Version 4."""

from __future__ import annotations

import gzip
from hashlib import sha256
from typing import Any

from elastic_transport import HttpHeaders, Urllib3HttpNode

from scrapy_stormlike.errors import ConfigError, Unavailable
from scrapy_stormlike.settings.connections import ELASTICSEARCH_AWS_REGION
from scrapy_stormlike.stores.clients.endpoint import one_line

try:
    from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
    from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]
    from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
    from botocore.session import Session  # type: ignore[import-untyped]
except ImportError:
    raise ConfigError(
        f"{ELASTICSEARCH_AWS_REGION.full_name} needs: pip install 'scrapy-stormlike[aws]'"
    ) from None


def signing_node(region: str, *, compress: bool) -> type[Urllib3HttpNode]:
    """A node class. It does the compressing, since the signature covers the bytes as sent."""
    credentials = _credentials()

    class SigningNode(Urllib3HttpNode):
        def perform_request(
            self,
            method: str,
            target: str,
            body: bytes | None = None,
            headers: HttpHeaders | None = None,
            request_timeout: Any = None,
        ) -> Any:
            signed = {"host": self.base_url.split("/")[2]}
            if body and compress:
                body, signed["content-encoding"] = gzip.compress(body), "gzip"
            signed["x-amz-content-sha256"] = sha256(body or b"").hexdigest()
            request = AWSRequest(method, self.base_url + target, signed, body)
            try:
                current = credentials.get_frozen_credentials()
            except (BotoCoreError, ClientError, RuntimeError) as error:
                raise Unavailable(f"AWS credentials cannot be renewed: {one_line(error)}") from None
            SigV4Auth(current, "es", region).add_auth(request)
            headers = HttpHeaders(headers)
            headers.update(request.headers.items())
            return super().perform_request(method, target, body, headers, request_timeout)

    return SigningNode


def _credentials() -> Any:
    name = ELASTICSEARCH_AWS_REGION.full_name
    try:
        credentials = Session().get_credentials()
    except BotoCoreError as error:
        raise ConfigError(f"{name} needs AWS credentials: {one_line(error)}") from None
    if credentials is None:
        raise ConfigError(
            f"{name} needs AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        )
    return credentials
