"""A broker with three ways in: plain, through a relay, and by TLS with SASL and ACLs."""

from typing import NamedTuple

from confluent_kafka import admin as kafka_admin

from harness import PATIENCE_S, Broker, wait_until
from harness.broker import SCRAM_MODULE, free_port, results
from harness.pki import Authority

PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"
USERS = ["agent", "collector", "newcomer"]
PASSWORD = "correct-horse-do-not-log"


class Door(NamedTuple):
    """Stands for the broker where a lab wants its address."""

    address: str

    @property
    def port(self):
        return self.address.rpartition(":")[2]


class Cluster(Broker):
    """Whoever comes without a name may do anything."""

    def __init__(self, folder):
        self.authority = Authority(folder / "pki")
        pair = self.authority.issue("broker", addresses=["127.0.0.1"])
        keystore = folder / "keystore.pem"
        keystore.write_text(pair.key.read_text() + pair.certificate.read_text())
        users = " ".join(f'user_{name}="{PASSWORD}"' for name in USERS)
        settings = {
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,RELAYED:PLAINTEXT,SECURE:SASL_SSL"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.secure.plain.sasl.jaas.config": f"{PLAIN_MODULE} required {users};",
            "listener.name.secure.scram-sha-512.sasl.jaas.config": f"{SCRAM_MODULE} required;",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        super().__init__(folder, settings)
        for name in USERS:
            self.add_scram_user(name, PASSWORD)

    def _listeners(self, controller):
        self.secure, self.relay, self.behind_relay = (
            Door(f"127.0.0.1:{free_port()}") for _ in range(3)
        )
        direct = f"PLAINTEXT://{self.address},SECURE://{self.secure.address}"
        return {
            "listeners": f"{direct},RELAYED://{self.behind_relay.address},CONTROLLER://{controller}",
            "advertised.listeners": f"{direct},RELAYED://{self.relay.address}",
        }

    def allow(self, user, operation, kind, name, pattern="LITERAL"):
        rule = (kind, name, pattern, f"User:{user}", "*", operation, "ALLOW")
        admin = self.admin()
        results(admin.create_acls([kafka_admin.AclBinding(*rule)]))
        wanted = kafka_admin.AclBindingFilter(*rule)
        wait_until(lambda: admin.describe_acls(wanted).result(PATIENCE_S), "the ACL to hold")

    def configure(self, topic, name, value):
        entry = kafka_admin.ConfigEntry(
            name, str(value), incremental_operation=kafka_admin.AlterConfigOpType.SET
        )
        admin = self.admin()
        resource = kafka_admin.ConfigResource("TOPIC", topic, incremental_configs=[entry])
        results(admin.incremental_alter_configs([resource]))
