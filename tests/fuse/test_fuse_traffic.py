"""Counting traffic by instrumented execution, and the verdicts that rest on it."""

import os
import re
import subprocess
import sys

import cuda_on_cpu
import pytest

from benchmarks.fuse.counting import Count, judge_results, judge_targets

PROGRAM = """
__global__ void smooth(const float *a, float *b) {
  __shared__ float tile[100];
  int i = threadIdx.x;
  tile[i] = a[i] + a[i + 1] + a[i + 2];
  __syncthreads();
  b[i] = tile[99 - i];
}
__global__ void bump(float *b, float by) { if (threadIdx.x % 2) b[threadIdx.x] += by; }
__global__ void move(const float *a, float *b) { memcpy(b, a, 12); }
int main(int count, char **) {
  float *a, *b, host[102] = {};
  cudaMalloc(&a, 408), cudaMalloc(&b, 400);
  cudaMemcpy(a, host, 408, cudaMemcpyHostToDevice);
  smooth<<<3, 100>>>(a, b);
  bump<<<1, 100>>>(b, count);
  move<<<1, 1>>>(a, b);
  cudaMemcpy(a, b, 400, cudaMemcpyDeviceToDevice);
  cudaMemcpy(host, a, 400, cudaMemcpyDeviceToHost);
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the counter needs GNU tools")
def test_distinct_bytes_and_digests(tmp_path):
    def log(*arguments, **variables):
        command = [tmp_path / "p", *arguments]
        return subprocess.run(command, env=os.environ | variables, check=True, capture_output=True, text=True).stderr

    (tmp_path / "p.cu").write_text(PROGRAM)
    assert cuda_on_cpu.build([tmp_path / "p.cu"], tmp_path / "p", traffic=True, digests=True) == 0
    launches = re.findall(r"launch \d: (\d+) read, (\d+) written", log(EACH_LAUNCH="1"))
    assert launches == [("408", "400"), ("200", "200"), ("12", "12")]
    assert "traffic: 2032 bytes in 3 launches" in log()
    assert log().count("to host: 400 bytes") == 1
    assert log() == log(ORDER="reverse") != log("other")


def test_verdicts():
    before, better = Count(4, 100, [["a"], ["a"]]), Count(2, 60, [["a"], ["a"]])
    assert judge_results("p", before, better).outcome == "passed"
    assert judge_results("p", before, Count(2, 60, [["a"], ["b"]])).outcome == "wrong"
    for pairs, expected in [
        ([(before, better)] * 9, ["met", "met"]),
        ([(before, better)] * 6, ["met", "unproven"]),
        ([(before, better)] * 5 + [(before, before)] * 4, ["missed", "missed"]),
    ]:
        assert [verdict.outcome for verdict in judge_targets(pairs, 9)] == expected
