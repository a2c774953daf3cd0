"""A large file as the Hugging Face Hub serves it, after the headers that huggingface_hub's `file_download.py` reads.

The bytes lie only in hf_xet's store on the local disk, so a client that does not use Xet gets nothing.
"""

import hashlib
import json
import time

import hf_xet

from support.server import Reply

_TOKEN_SECONDS = 24 * 3600


def publish(server, store, content, repository, commit, name, announced=None):
    """Adds a data set's file to a `support.server`, and returns its hf:// address. `announced` is a sha256."""
    endpoint, expiry = f"local://{store}", int(time.time()) + _TOKEN_SECONDS
    with hf_xet.XetSession().new_upload_commit(endpoint=endpoint, token="xet", token_expiry_unix_secs=expiry) as upload:
        handle = upload.start_upload_bytes(content)
    token_path = f"/api/datasets/{repository}/xet-read-token/{commit}"
    metadata = {
        "X-Repo-Commit": commit,
        "X-Linked-Etag": f'"{announced or hashlib.sha256(content).hexdigest()}"',
        "X-Linked-Size": len(content),
        "X-Xet-Hash": handle.result().xet_info.hash,
        "Link": f'<{server.url}{token_path}>; rel="xet-auth"',
        # The hub redirects to another host, which serves clients that have no Xet.
        "Location": f"http://localhost:{server.server_port}/xet-bridge",
    }
    server.routes[f"/datasets/{repository}/resolve/{commit}/{name}"] = [Reply(status=302, headers=metadata)]
    token = json.dumps({"casUrl": endpoint, "accessToken": "xet", "exp": expiry}).encode()
    token_headers = {"X-Xet-Cas-Url": endpoint, "X-Xet-Access-Token": "xet", "X-Xet-Token-Expiration": expiry}
    server.routes[token_path] = [Reply(token, headers=token_headers)]
    return f"hf://datasets/{repository}@{commit}/{name}"
