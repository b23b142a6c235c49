"""LiteEFG's CFR+ on Leduc poker: liteefg_cfr.py ITERATIONS. Prints iterations a second, and the NashConv reached."""

import sys
import time

import LiteEFG
import pyspiel
from LiteEFG.baselines import CFRplus


def main(iterations):
    env, graph = LiteEFG.OpenSpielEnv(pyspiel.load_game("leduc_poker"), traverse_type="Enumerate"), CFRplus.graph()
    env.set_graph(graph)
    began = time.perf_counter()
    for _ in range(iterations):
        graph.update_graph(env)
        env.update_strategy(graph.current_strategy())
    rate = iterations / (time.perf_counter() - began)
    print(rate, sum(env.exploitability(graph.current_strategy(), "linear-avg-iterate")))


if __name__ == "__main__":
    main(int(sys.argv[1]))
