"""The chart with steering, and the certificate that it keeps."""

import re
import ssl
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from tests.deploy.chart import CHART, GIVING_BACK, HOLDS, ROOT, Refused, Rendered, helm, permissions, render
from unseat.policy.load import parse_document
from unseat.runtime.certificates import LIFETIME
from unseat_cli.commands.webhook_certificate import RENEW_BEFORE, renewed

HOST = "unseat-webhook.unseat.svc"
NOW = datetime(2026, 6, 1, tzinfo=UTC)
FILES = renewed({}, HOST, NOW)
PEM = FILES["ca.crt"].decode()
GATES = {(None, "pods", None, "list"), (None, "pods", None, "patch")}
NODES = {(None, "nodes", None, verb) for verb in ("get", "list", "patch")}


def steering(settings=None, **values):
    policy = {"deschedulerPolicy": {"unseat": settings}} if settings else {}
    return {"dryRun": False, "steering": {"enabled": True, **values}, **policy}


def settings_of(chart):
    return parse_document(chart.policy_text(), "the chart's policy", warn=pytest.fail).unseat


def webhook_of(chart):
    [configuration] = chart.all("MutatingWebhookConfiguration")
    return configuration["webhooks"][0]


def mounted_secret(chart, component="evictor"):
    pod, folder = chart.pods()[component], chart.flags(component).webhook_cert_dir
    [name] = [each["name"] for each in pod["containers"][0]["volumeMounts"] if each["mountPath"] == folder]
    return next(each["secret"]["secretName"] for each in pod["volumes"] if each["name"] == name)


@pytest.mark.parametrize(("mode", "component"), [("services", "evictor"), ("single", "run")])
def test_the_api_server_has_a_way_to_the_webhook(mode, component):
    peers = [{"ipBlock": {"cidr": "192.0.2.0/28"}}]
    chart = render(steering(port=9443) | {"mode": mode, "networkPolicy": {"webhookFrom": peers}})

    called, service = webhook_of(chart)["clientConfig"]["service"], chart.one("Service", "webhook")
    [port], template = service["spec"]["ports"], chart.one("Deployment", component)["spec"]["template"]
    assert called == {
        "name": service["metadata"]["name"],
        "namespace": "unseat",
        "port": port["port"],
        "path": "/steer",
    }
    assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()
    assert {"name": port["targetPort"], "containerPort": 9443} in template["spec"]["containers"][0]["ports"]
    assert chart.flags(component).webhook_address == ("", 9443)
    assert {"ports": [{"port": 9443}], "from": peers} in chart.one("NetworkPolicy", component)["spec"]["ingress"]
    assert mounted_secret(chart, component) == chart.flags("certificate").secret
    assert chart.flags("certificate").service == called["name"]


def test_the_webhook_cannot_stop_a_pod_and_skips_what_the_policy_does_not_steer():
    chart = render(steering({"unsteeredNamespaces": ["batch"]}) | {"namespaceOverride": "tools"})

    webhook, settings = webhook_of(chart), settings_of(chart)
    assert (webhook["failurePolicy"], webhook["sideEffects"], webhook["timeoutSeconds"]) == ("Ignore", "None", 2)
    assert [(rule["resources"], rule["operations"]) for rule in webhook["rules"]] == [(["pods"], ["CREATE"])]
    assert webhook["reinvocationPolicy"] == "IfNeeded"
    [skipped] = webhook["namespaceSelector"]["matchExpressions"]
    assert skipped["values"] == ["kube-system", "batch", "tools"]
    assert [name for name in (*skipped["values"], "shop") if settings.steers(name)] == ["shop"]


def test_a_dry_run_plans_with_steering_and_gets_nothing_else():
    plain, chart = (render(values | {"mode": "single"}) for values in ({}, steering() | {"dryRun": True}))
    assert settings_of(chart).steering and not settings_of(plain).steering
    assert [each for each in chart.objects if each not in plain.objects] == [chart.one("ConfigMap", "policy")]


def test_each_account_gets_only_what_steering_needs():
    plain, grants = render({"dryRun": False}).grants(), render(steering()).grants()

    added = {account: granted - plain.get(account, set()) for account, granted in grants.items()}
    objects = [
        ("unseat", "secrets", "unseat-webhook"),
        (None, "mutatingwebhookconfigurations.admissionregistration.k8s.io", "unseat-steering.unseat"),
    ]
    assert added == {
        "watcher": set(),
        "evictor": GATES | {(None, "pods/status", None, "patch"), (None, "pods", None, "create")},
        "lift-holds": GIVING_BACK,
        "certificate": {(*each, verb) for each in objects for verb in ("get", "patch")},
    }
    roles, policy = (Rendered((ROOT / f"deploy/{name}.yaml").read_text()) for name in ("rbac", "admission-policy"))
    check = permissions(policy.one("ClusterRole", "steering-check"))
    assert permissions(roles.one("ClusterRole", "steering")) == added["evictor"] - check
    assert check == {(None, "pods", None, "create")}
    assert render(steering() | HOLDS).grants()["lift-holds"] == GIVING_BACK | NODES


def test_every_render_is_the_same_and_sets_nothing_that_is_filled_in_later():
    values = steering() | {"nats": {"existingSecret": "logins"}}
    chart = render(values)
    assert chart.objects == render(values).objects
    assert "caBundle" not in webhook_of(chart)["clientConfig"]
    assert "data" not in chart.one("Secret", "webhook")
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)


def test_values_that_are_reused_from_a_version_without_steering_get_the_defaults():
    missing = dict.fromkeys(("port", "timeoutSeconds", "annotations", "certManager", "existingSecret", "caBundle"))
    single = {"mode": "single"}
    assert render(steering(**missing) | single).objects == render(steering() | single).objects
    assert render({"steering": None} | single).objects == render(single).objects


@pytest.mark.parametrize("issuer", [{}, {"kind": "ClusterIssuer", "name": "company"}])
def test_cert_manager_can_supply_the_certificate(issuer):
    chart = render(steering(certManager={"enabled": True, "issuerRef": issuer}))

    certificate, [configuration] = chart.one("Certificate", "webhook"), chart.all("MutatingWebhookConfiguration")
    assert configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] == "unseat/unseat-webhook"
    assert (certificate["spec"]["dnsNames"], certificate["spec"]["secretName"]) == ([HOST], mounted_secret(chart))
    assert "certificate" not in chart.pods() | chart.grants()
    if issuer:
        assert certificate["spec"]["issuerRef"] == issuer and not chart.all("Issuer")
    else:
        signer, authority = chart.one("Issuer", "authority"), chart.one("Certificate", "authority")["spec"]
        assert certificate["spec"]["issuerRef"]["name"] == signer["metadata"]["name"]
        assert signer["spec"]["ca"]["secretName"] == authority["secretName"]
        assert authority["issuerRef"]["name"] == chart.one("Issuer", "self-signed")["metadata"]["name"]


def test_an_operator_can_supply_the_certificate():
    chart = render(steering(existingSecret="mine", caBundle=PEM))
    assert mounted_secret(chart) == "mine"
    assert b64decode(webhook_of(chart)["clientConfig"]["caBundle"]).decode() == PEM
    assert "certificate" not in chart.pods() | chart.grants()


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (steering({"steering": True}, enabled=False), "set steering.enabled"),
        (steering({"steering": False}), "contradicts"),
        (steering({"unsteeredNamespaces": "batch"}), "must be a list"),
        (steering({"unsteeredNamespaces": ["team-*"]}), "team-*"),
        (steering(enabled="false"), "enabled"),
        (steering(certmanager={}), "certmanager"),
        (steering(port=8080), "steering.port"),
        (steering(port=443), "port"),
        (steering(timeoutSeconds=30), "timeoutSeconds"),
        (steering(existingSecret="mine"), "needs steering.caBundle"),
        (steering(caBundle=PEM), "needs steering.existingSecret"),
        (steering(existingSecret="mine", caBundle="LS0tLS1CRUdJTg=="), "must be PEM"),
        (steering(existingSecret="mine", caBundle=PEM + FILES["tls.key"].decode()), "private key"),
        (steering(existingSecret="mine", certManager={"enabled": True}), "keep one"),
        (steering(certManager={"issuerRef": {"name": "company"}}), "needs steering.certManager.enabled"),
        (steering(certManager={"enabled": True, "issuerRef": {"kind": "Issuer"}}), "needs a name"),
    ],
)
def test_what_cannot_work_fails_by_name(values, named):
    with pytest.raises(Refused, match=re.escape(named)):
        render(values)


def test_a_certificate_is_renewed_before_it_expires_and_the_one_before_stays_trusted():
    due = NOW + LIFETIME - RENEW_BEFORE
    assert renewed(FILES, HOST, due - timedelta(seconds=1)) == FILES
    second = renewed(FILES, HOST, due)
    third = renewed(second, HOST, due + LIFETIME)
    assert x509.load_pem_x509_certificate(second["tls.crt"]).not_valid_after_utc == due + LIFETIME
    assert second["ca.crt"] == second["tls.crt"] + FILES["tls.crt"]
    assert third["ca.crt"] == third["tls.crt"] + second["tls.crt"]


@pytest.mark.parametrize(
    "damage",
    [
        {"tls.crt": b"text"},
        {"tls.key": b""},
        {"tls.key": renewed({}, HOST, NOW)["tls.key"]},
        {"ca.crt": b""},
        renewed({}, "another.svc", NOW),
    ],
)
def test_a_damaged_secret_is_repaired(tmp_path, damage):
    files = renewed(FILES | damage, HOST, NOW)

    (tmp_path / "pair").write_bytes(files["tls.crt"] + files["tls.key"])
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tmp_path / "pair")
    [names] = x509.load_pem_x509_certificate(files["tls.crt"]).extensions
    assert list(names.value) == [x509.DNSName(HOST)]
    assert files["tls.crt"] in files["ca.crt"]
    assert renewed(files, HOST, NOW) == files
