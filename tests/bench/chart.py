"""Draws docs/performance.svg from the output of `make bench ARGS=--json`, given on standard input."""

import json
import sys

BARS = {
    "Vault unwrap": "vault64",
    "etcd compare-and-swap": "etcd64",
    "sendlatch Consume, SQLite": "consume64",
    "sendlatch Consume, PostgreSQL": "postgres64",
    "Empty grpcio echo": "echo64",
    "sendlatch Batch of 32, SQLite": "batch",
    "sendlatch Batch of 32, PostgreSQL": "postgres_batch",
    "etcd, 32 nested in a Txn": "etcd_nested",
}

if __name__ == "__main__":
    figures = json.load(sys.stdin)["figures"]
    rates = {label: figures[f"{name}.rate"]["median"] for label, name in BARS.items()}
    size = f'width="760" height="{52 + 28 * len(rates)}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">')
    print('<rect width="100%" height="100%" fill="#fff"/>')
    print('<text x="12" y="24" font-weight="bold">Single-use claims a second, under load (more is better)</text>')
    for row, (label, rate) in enumerate(rates.items()):
        top, width = 42 + 28 * row, round(420 * rate / max(rates.values()))
        colour = "#16694b" if label.startswith("sendlatch") else "#a0aba5"
        print(f'<text x="250" y="{top + 14}" text-anchor="end">{label}</text>')
        print(f'<rect x="260" y="{top}" width="{width}" height="20" fill="{colour}"/>')
        print(f'<text x="{266 + width}" y="{top + 14}">{round(rate, -1):,.0f}</text>')
    print("</svg>")
