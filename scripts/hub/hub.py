# Flask-WebSub on loopback. Its argument is its config as JSON. It prints its port, and ends with its stdin.
import json, logging, os, sys, tempfile, threading

from celery import Celery
from flask import Flask, request
from flask_websub.hub import Hub, SQLite3HubStorage
from werkzeug.serving import make_server

config = {"PUBLISH_SUPPORTED": True, "HUB_MIN_LEASE_SECONDS": 1, **json.loads(sys.argv[1])}
folder = tempfile.TemporaryDirectory()
storage = SQLite3HubStorage(os.path.join(folder.name, "hub.db"))
celery = Celery(broker="memory://")
celery.conf.update(broker_transport_options={"polling_interval": 0.005}, worker_prefetch_multiplier=0)
hub = Hub(storage, celery, **config)
hub.register_validator(lambda callback, topic, *_: "not this topic" if "denied" in topic else None)

app = Flask(__name__)
app.config.update(config)
app.register_blueprint(hub.build_blueprint("/hub"))


@app.get("/callbacks")
def callbacks():
    return [url for url, _ in storage.get_callbacks(request.args["topic"])]


def end_with_stdin():
    os.read(0, 1)
    folder.cleanup()
    os._exit(0)


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, app, threaded=True)
for work in (server.serve_forever, end_with_stdin):
    threading.Thread(target=work, daemon=True).start()
print(server.port, flush=True)
celery.Worker(pool="threads", concurrency=4, quiet=True, without_mingle=True, without_gossip=True).start()
