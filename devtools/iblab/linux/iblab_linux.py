# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""usage: iblab linux COMMAND

  up [OPTION...] HOST[=basic]...
                        boot one guest with these hosts; returns once each ib0 has carrier.
                        It is enhanced, or else basic, which has connected mode
    --cpus=N            the guest has N processors, not 2
    --count-instructions
                        it has one, whose time stamp counter counts instructions
  exec HOST COMMAND...  run a command on a host; "iblab exec" does the same
  restart HOST          reload the host's adapter driver: ib0 gets a new QPN and loses its settings
  down HOST             end the guest that has this host, and so all of its hosts
"""

import os
import sys

import channel
from channel import GuestError

MAX_CPUS = 8


def up(words: list[str]) -> None:
    import getopt

    import hosts

    try:
        given, names = getopt.getopt(words, "", ["cpus=", "count-instructions"])
    except getopt.GetoptError as error:
        raise GuestError(error.msg) from None
    options = dict(given)
    cpus = options.get("--cpus", "2")
    if not names or cpus not in map(str, range(1, MAX_CPUS + 1)):
        raise GuestError(f"name at least one host, and give it 1 to {MAX_CPUS} processors")
    hosts.up(names, cpus=int(cpus), count_instructions="--count-instructions" in options)


def main(words: list[str]) -> int:
    if "IBLAB_DIR" not in os.environ:
        raise GuestError("IBLAB_DIR is not set: run this as 'iblab linux'")
    os.environ["IBLAB_DIR"] = os.path.abspath(os.environ["IBLAB_DIR"])
    if words[:1] == ["exec"] and len(words) > 2:
        return channel.become(words[1], words[2:])
    import hosts  # only here, so that a command does not wait for its imports

    match words:
        case ["up", *rest] if rest:
            up(rest)
        case ["restart", host]:
            channel.connect(host).close()
            hosts.rebind(host)
            hosts.bring_up([host])
        case ["down", host]:
            hosts.down(host)
        case ["kernel", *rest]:
            import stock

            return stock.main(rest)
        case ["set" | "fault", adapter, *changes]:
            for change in changes:
                hosts.follow(adapter, change)
        case _:
            print(__doc__, end="", file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (GuestError, OSError) as error:
        print(f"iblab linux: {error}", file=sys.stderr)
        sys.exit(125)
