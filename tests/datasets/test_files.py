import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from fairness_shap_ext.datasets import _files, load_adult

ROW = b"33,Private,1,9th,5,Divorced,Sales,Unmarried,White,Male,0,0,40,Mexico,>50K\n"


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.server.broken:
            self.send_error(500)
        else:
            super().do_GET()

    def log_message(self, *args):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRNESS_SHAP_DATA", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def publisher(tmp_path, monkeypatch, cache):
    """A local server that replaces every real source."""
    site = tmp_path / "site"
    site.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        server.requests, server.broken, server.file = [], False, site / "adult.data"
        server.file.write_bytes(ROW)
        url = f"http://127.0.0.1:{server.server_port}/adult.data"
        source = _files.Source(url, hashlib.sha256(ROW).hexdigest())
        monkeypatch.setattr(_files, "SOURCES", {"adult.data": source})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_the_first_call_downloads_into_the_cache(cache):
    assert load_adult().X["age"].tolist() == [33]
    assert (cache / "adult.data").read_bytes() == ROW


def test_the_second_call_makes_no_request(publisher):
    assert load_adult().X.equals(load_adult().X)
    assert publisher.requests == ["/adult.data"]


def test_the_default_cache_is_the_users(tmp_path, monkeypatch):
    monkeypatch.delenv("FAIRNESS_SHAP_DATA")
    monkeypatch.setattr(_files.pooch, "os_cache", lambda project: tmp_path / project)
    load_adult()
    assert (tmp_path / "fairness-shap-ext" / "adult.data").read_bytes() == ROW


def test_an_edited_cache_is_downloaded_again(cache):
    load_adult()
    (cache / "adult.data").write_bytes(ROW.replace(b"33", b"44"))
    assert load_adult().X["age"].tolist() == [33]


def test_a_wrong_checksum_is_refused_and_nothing_is_kept(publisher, cache):
    publisher.file.write_bytes(ROW.replace(b"33", b"44"))
    with pytest.raises(ValueError, match=r"published SHA-256.*pass folder="):
        load_adult()
    assert list(cache.iterdir()) == []


def test_a_server_error_says_to_pass_a_folder(publisher, cache):
    publisher.broken = True
    with pytest.raises(FileNotFoundError, match=r"500 Server Error.*pass folder="):
        load_adult()
    assert list(cache.iterdir()) == []


def test_a_folder_is_read_without_a_checksum_or_a_request(publisher, tmp_path):
    (tmp_path / "adult.data").write_bytes(ROW.replace(b"33", b"44"))
    assert load_adult(folder=tmp_path).X["age"].tolist() == [44]
    assert publisher.requests == []


def test_a_folder_without_the_file_says_where_to_get_it(publisher, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no adult\.data in .*from http://127"):
        load_adult(folder=tmp_path)
    assert publisher.requests == []


def test_a_file_in_place_of_a_folder_is_refused(publisher):
    with pytest.raises(ValueError, match="folder is the file"):
        load_adult(folder=publisher.file)


def test_a_folder_that_is_not_a_path_is_refused():
    with pytest.raises(TypeError, match="folder is of type bool"):
        load_adult(folder=True)
