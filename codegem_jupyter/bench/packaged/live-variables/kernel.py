import pandas as pd


def _value(sensor, day):
    is_missing = (sensor == 2 and day in (3, 11)) or (sensor == 4 and day == 50)
    slope = {1: 0.01, 2: 0.02, 3: -0.08, 4: 0.05, 5: 0.03}[sensor]
    return -999 if is_missing else 15 + 2 * sensor + slope * day + day % 3


readings = pd.DataFrame(
    [(f"s{sensor}", day, _value(sensor, day)) for sensor in range(1, 6) for day in range(1, 121)],
    columns=["sensor", "day", "value"],
).sample(frac=1, random_state=0, ignore_index=True)
