"""Serves one request at a time, and gives the Go side what no call of AWS's can: POST /stand-in/NAME."""

import json
import threading
import traceback

from moto.autoscaling.models import autoscaling_backends
from moto.core import DEFAULT_ACCOUNT_ID
from moto.moto_server.werkzeug_app import DomainDispatcherApplication
from werkzeug import Request, Response

import clusters
import groups
import hooks  # noqa: F401
import launches
import nodegroups
import roles  # noqa: F401
import templates  # noqa: F401
from patching import patch

REGION = "us-east-1"
lock = threading.Lock()


def scaling():
    return autoscaling_backends[DEFAULT_ACCOUNT_ID][REGION]


def instances():
    return [state.launched for group in scaling().autoscaling_groups.values() for state in group.instance_states if hasattr(state, "launched")]


def fail_launches(name, message):
    launches.failures[name] = message
    if group := scaling().autoscaling_groups.get(name):
        groups.converge(group)


def fail_updates(name, message):
    nodegroups.failures[name] = message


def set_api_server(endpoint, ca):
    clusters.api_server.update(endpoint=endpoint, ca=ca)


COMMANDS = {f"/stand-in/{f.__name__}": f for f in (instances, fail_launches, fail_updates, set_api_server)}


@patch(DomainDispatcherApplication)
def __call__(moto, _, environ, start_response):
    with lock:
        try:
            if command := COMMANDS.get(environ["PATH_INFO"]):
                return Response(json.dumps(command(*json.loads(Request(environ).data))))(environ, start_response)
            return moto(environ, start_response)
        except Exception:
            return Response(traceback.format_exc(), 500)(environ, start_response)
