"""A policy inside another tool's input is located, and never read as if it were the one that runs."""

from base64 import b64encode

import pytest

VALUES = "deschedulerPolicy: {profiles: []}"
POLICY = "{apiVersion: descheduler/v1alpha2, kind: DeschedulerPolicy}"
ARGO = "apiVersion: argoproj.io/v1alpha1\nmetadata: {name: tidy}\n"
HELM, KUSTOMIZE = "`helm template`", "`kubectl kustomize .`"

# The file, and the line, key path and command that the error must give.
WRAPPED = {
    "umbrella": (f"a:\n  b:\n    {VALUES}", 3, "a.b.deschedulerPolicy", HELM),
    "Flux": (f"kind: HelmRelease\nspec:\n  values:\n    {VALUES}", 4, "spec.values.deschedulerPolicy", HELM),
    "Argo CD, as text": (
        f"{ARGO}kind: Application\nspec:\n  source:\n    helm:\n      values: |\n        a: 1\n        {VALUES}",
        9,
        "spec.source.helm.values",
        "`argocd app manifests tidy`",
    ),
    "ApplicationSet with several sources": (
        f"{ARGO}kind: ApplicationSet\nspec:\n template:\n  spec:\n   sources:\n   - ref: a\n"
        f"   - helm:\n      valuesObject:\n       {VALUES}",
        11,
        "spec.template.spec.sources[1].helm.valuesObject.deschedulerPolicy",
        "`argocd app manifests APPLICATION`",
    ),
    "k3s": (f"kind: HelmChart\nspec:\n  valuesContent: |-\n    {VALUES}", 4, "spec.valuesContent", HELM),
    "helmfile": (
        "releases:\n- set:\n  - name: deschedulerPolicy.nodeSelector",
        3,
        "releases[0].set[0].name",
        "`helmfile template`",
    ),
    "helmCharts": (
        f"helmCharts:\n- valuesInline:\n    {VALUES}",
        3,
        "helmCharts[0].valuesInline.deschedulerPolicy",
        "`kubectl kustomize --enable-helm .`",
    ),
    "generator": (
        f"configMapGenerator:\n- literals:\n  - 'policy.yaml={POLICY}'",
        3,
        "configMapGenerator[0].literals[0]",
        KUSTOMIZE,
    ),
    "JSON patch": (
        "kind: Kustomization\npatches:\n- patch: |\n    - op: remove\n      path: /spec/values/deschedulerPolicy",
        5,
        "patches[0].patch",
        KUSTOMIZE,
    ),
    "Flux patch": (
        f"apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n  patches:\n  - patch: '{POLICY}'",
        5,
        "spec.patches[0].patch",
        "`flux build kustomization NAME",
    ),
    "ConfigMap": (f"kind: ConfigMap\ndata:\n  values.yaml: |\n    {VALUES}", 4, "data[values.yaml]", HELM),
    "Secret": (f"kind: Secret\ndata:\n  values: {b64encode(VALUES.encode()).decode()}", 3, "data.values", HELM),
    "a mistyped kind": (f"kind: configmap\ndata:\n  a: '{POLICY}'", 3, "data.a", "of the kind 'configmap'"),
    "anything else": (f"kind: Bundle\nspec:\n  objects:\n  - {POLICY}", 4, "spec.objects[0]", "a file of its own"),
}


@pytest.mark.parametrize("form", WRAPPED)
def test_located(validate, form):
    content, line, path, command = WRAPPED[form]
    result = validate(content)
    assert result.code == 2
    assert result.err.startswith(f"error: policy.yaml:{line}: the policy lies at {path}, ")
    assert command in result.err


def test_further_places_are_named(validate):
    assert "(see also line 3, 5 and more)" in validate("\n---\n".join([VALUES] * 5)).err


@pytest.mark.parametrize(
    ("content", "command"),
    [
        ("configMapGenerator: [{name: a, files: [policy.yaml]}]", KUSTOMIZE),
        ("resources: [../base]", KUSTOMIZE),
        ("releases: {{ .Values.deschedulerPolicy.releases }}", "`helmfile template`"),
        ("kind: HelmRelease\nspec: {valuesFrom: [{kind: ConfigMap, name: a}]}", HELM),
        (f"kind: HelmChart\nspec:\n  valuesContent: |\n    # {VALUES}", HELM),
        ("kind: CronJob\nschedule: '0 * * * *'", HELM),
    ],
)
def test_a_file_that_may_refer_to_a_policy(validate, content, command):
    result = validate(content)
    assert result.code == 2
    assert result.err.startswith("error: policy.yaml: it holds no policy")
    assert command in result.err
