import unittest

from report import revenue_by_region


def order(amount, status="paid"):
    return {"region": "North", "amount": amount, "status": status}


class RevenueTest(unittest.TestCase):
    def test_orders_add_up(self):
        self.assertEqual(revenue_by_region([order("10"), order("5")]), {"North": 15})

    def test_refunds_are_not_revenue(self):
        self.assertEqual(revenue_by_region([order("10"), order("5", "refunded")]), {"North": 10})


if __name__ == "__main__":
    unittest.main()
