"""sbatch, squeue and scancel of a site with two clusters, as Slurm 22.05 with slurmdbd behaves. No job ever starts.

Run as `clusters.py TOOL ARGUMENTS...`, with the queues in the JSON file that $QUEUES names.
"""

import argparse
import json
import os
import sys
from pathlib import Path

tool, path = sys.argv[1], Path(os.environ["QUEUES"])
queues = json.loads(path.read_text())
parser = argparse.ArgumentParser(allow_abbrev=False)
from_shell = os.environ.get("SLURM_CLUSTERS") or (os.environ.get("SBATCH_CLUSTERS") if tool == "sbatch" else None)
parser.add_argument("-M", "--cluster", "--clusters", default=from_shell)
for flag in ("--name", "--job-name", "--Format"):
    parser.add_argument(flag)
parser.add_argument("--array", nargs="?")
args, rest = parser.parse_known_args(sys.argv[2:])
clusters = list(queues) if args.cluster == "all" else (args.cluster or "near").split(",")
if not set(clusters) <= set(queues):
    sys.exit(f"{tool}: error: No cluster '{args.cluster}' known by database.")

if tool == "sbatch":
    tasks = range(int(args.array.partition("-")[2]) + 1)
    queues[clusters[-1]] |= {f"1_{task}": [args.job_name, "PENDING"] for task in tasks}
    path.write_text(json.dumps(queues))
    if "LOSE_ANSWER" in os.environ:
        sys.exit("sbatch: error: Batch job submission failed: Socket timed out on send/recv operation")
    print(f"1;{clusters[-1]}" if args.cluster else "1")
elif tool == "squeue":
    for cluster in clusters:
        if args.cluster:
            print(f"CLUSTER: {cluster}")  # 22.05 leaves this out under --noheader
        for job, (name, state) in queues[cluster].items():
            if name == args.name:
                print(f"{cluster:200}|" if args.Format else f"{job.partition('_')[2]}|{job}|{state}|None")
elif rest[0] in queues[clusters[0]]:  # scancel uses its first cluster only, and says nothing of an unknown job
    queues[clusters[0]][rest[0]][1] = "CANCELLED"
    path.write_text(json.dumps(queues))
