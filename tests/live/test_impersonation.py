"""A kubeconfig's impersonation, as the real API server understands it."""

import json

import anyio

from unseat.kube.api import connect
from unseat_lab.processes import wait_for


def test_requests_have_only_the_impersonated_users_rights(control_plane):
    wanted = {"as": "viewer", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/scope": ["c", "d%"]}}
    kubeconfig = control_plane.write_kubeconfig("impersonating", {"token": control_plane.token} | wanted)

    async def ask():
        async with connect(str(kubeconfig)) as api:
            body = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
            review = await api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body)
            assert review.code == 201, review.status.message
            reads = [await api.call("GET", "/api/v1/nodes", query={"watch": watch}) for watch in ("false", "true")]
            return json.loads(review.body)["status"]["userInfo"], [each.code for each in reads]

    def bindings():
        listed = control_plane.client.call("GET", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings")
        return [each["metadata"]["name"] for each in listed["items"]]

    wait_for("the default right to ask who one is", lambda: "system:basic-user" in bindings())
    user, codes = anyio.run(ask)
    groups = ["a", "b", "system:authenticated"]
    assert user == {"username": "viewer", "uid": "7", "groups": groups, "extra": {"x.io/scope": ["c", "d%"]}}
    assert codes == [403, 403]
