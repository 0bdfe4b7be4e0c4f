"""Revenue by region."""

import csv
from collections import Counter
from decimal import Decimal
from pathlib import Path


def revenue_by_region(orders):
    totals = Counter()
    for order in orders:
        totals[order["region"]] += Decimal(order["amount"])
    return dict(totals.most_common())


if __name__ == "__main__":
    with Path(__file__).with_name("orders.csv").open() as file:
        for region, total in revenue_by_region(csv.DictReader(file)).items():
            print(f"{region:<8}{total:>10,}")
