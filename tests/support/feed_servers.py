"""Remote storages for feeds, on loopback."""

import threading
from contextlib import contextmanager


@contextmanager
def ftp_server(folder):
    """Serves `folder`. Yields the URL of its root."""
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()

    folder.mkdir(exist_ok=True)
    Handler.authorizer.add_user("feeder", "s3cret", str(folder), perm="elradfmw")
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
    stopping = threading.Event()

    def serve():
        while not stopping.is_set():
            server.serve_forever(0.05, blocking=False, handle_exit=False)
        server.close_all()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield f"ftp://feeder:s3cret@127.0.0.1:{server.address[1]}"
    finally:
        stopping.set()
        thread.join()


@contextmanager
def s3_server():
    """Has the bucket `feeds`. Yields Scrapy's settings for it, and a client."""
    import boto3
    from moto.backends import get_backend
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        client = boto3.client(
            "s3", "us-east-1", endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b"
        )
        client.create_bucket(Bucket="feeds")
        keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
        yield {"AWS_ENDPOINT_URL": url, "AWS_REGION_NAME": "us-east-1", **keys}, client
    finally:
        server.stop()
        get_backend("s3").reset()  # It outlasts the server.
