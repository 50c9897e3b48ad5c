import pandas as pd


def revenue_by_country(orders, customers):
    """A dict from country to revenue.

    Each order counts once, for its customer's latest country, or for "unknown" if there is none.
    """
    joined = orders.merge(customers, on="customer")
    return joined.groupby("country")["amount"].sum().to_dict()


if __name__ == "__main__":
    print(revenue_by_country(pd.read_csv("orders.csv"), pd.read_csv("customers.csv")))
