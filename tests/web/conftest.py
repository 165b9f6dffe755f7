import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def pems(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    folder = tmp_path_factory.mktemp("tls")
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=antiphon -out cert.pem -keyout key.pem",
        "pkey -in key.pem -aes128 -passout pass:secret -out locked.pem",
        "genrsa -out other.pem 2048",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_bytes((folder / "cert.pem").read_bytes() + (folder / "key.pem").read_bytes())
    return folder
