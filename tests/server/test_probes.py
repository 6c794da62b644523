from prometheus_client.parser import text_string_to_metric_families

from tests.support.events import said
from tests.support.serving import client, listening
from tests.support.sites import eventually


def metrics(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {
        (sample.name.removeprefix("mnemolog_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def lag(http):
    return sum(value for name, value in metrics(http).items() if name[0] == "lag_entries")


def test_a_servers_metrics_show_lag_and_name_nobody(new_site):
    site = new_site(working=False)
    with listening(site, "serve") as url, client(url) as http:
        http.post("/v1/append?tenant=acme", json={"events": said("hello")}).raise_for_status()
        assert http.get("/healthz").status_code == http.get("/readyz").status_code == 200
        assert lag(http) > 0
        assert metrics(http)["http_requests_total", "append", "200"] == 1
        assert not any(name in http.get("/metrics").text for name in ("acme", "minh"))
        site.start_workers()
        eventually(lambda: lag(http) == 0)


def test_a_cluster_worker_reports_and_does_not_look_healthy_when_stuck(new_site):
    site = new_site("cluster", working=False)
    with listening(site, "worker", "--name", "probed") as url, client(url) as http:
        assert http.get("/healthz").status_code == http.get("/readyz").status_code == 200
        assert http.post("/v1/facts").status_code == 404
        site.publish("inbox", [(None, b"not JSON")])
        eventually(lambda: metrics(http).get(("dead_letters",)) == 1)
        shown = metrics(http)
        assert (shown["worker_healthy",], shown["overdue_erasures",]) == (1, 0)
        assert shown["model_calls_total",] == 0

        memory, views = site.open(), site.folder / "views"
        views.rename(site.folder / "moved")
        views.write_text("a file, under which no view can be written")
        memory.append(said("hello"))
        eventually(lambda: http.get("/healthz").status_code == 503)
        assert http.get("/readyz").status_code == 503
        assert metrics(http)["worker_healthy",] == 0
