"""A private SeaweedFS on loopback, as a real S3-compatible server."""

import json
import socket

import boto3
from botocore.config import Config

from tests.support.hub import reserve_port
from tests.support.services import Service
from tests.support.tools import install_conda_packages

BUCKET, REGION, ACCESS_KEY, SECRET = "caucus", "us-east-1", "test-access-key", "test-secret-0123456789"


class S3Server(Service):
    def __init__(self):
        super().__init__()
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET}]
        identity = {"name": "hub", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (self.directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = boto3.client(
            "s3",
            endpoint_url=self.url,
            region_name=REGION,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET,
            config=Config(proxies={}),
        )

    @property
    def env(self):
        return {
            "CAUCUS_S3_BUCKET": BUCKET,
            "CAUCUS_S3_PREFIX": "hub",
            "CAUCUS_S3_ENDPOINT_URL": self.url,
            "CAUCUS_S3_REGION": REGION,
            "CAUCUS_S3_ACCESS_KEY": ACCESS_KEY,
            "CAUCUS_S3_SECRET": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def build_command(self):
        internal_ports = [f"{part}.port{suffix}" for part in ("master", "volume", "filer") for suffix in ("", ".grpc")]
        options = {name: reserve_port() for name in [*internal_ports, "s3.port.grpc"]} | {
            "ip": "127.0.0.1",
            "dir": self.directory,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "filer.localSocket": self.directory / "filer.sock",
            "s3": "true",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
            "s3.localSocket": self.directory / "s3.sock",
        }
        program = install_conda_packages("seaweedfs=4") / "weed"
        return [program, "server", *(f"-{name}={value}" for name, value in options.items())]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port))

    def start(self):
        super().start()
        self.client.create_bucket(Bucket=BUCKET)
        return self

    def list_keys(self):
        return [item["Key"] for item in self.client.list_objects_v2(Bucket=BUCKET).get("Contents", [])]
