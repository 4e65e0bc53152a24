"""Write COUNT rounds of events to FOLDER with ThinkingData's SDK: te_sdk_writer.py FOLDER COUNT."""

import sys

from tgasdk.sdk import TDAnalytics, TDLogConsumer

folder, count = sys.argv[1], int(sys.argv[2])
# The size limit, in MB, makes the SDK rotate to numbered files.
sdk = TDAnalytics(TDLogConsumer(folder, log_size=1, buffer_size=50))
for seq in range(0, 4 * count, 4):
    player = f"player_{seq}"
    sdk.track(account_id=player, event_name="login", properties={"seq": seq, "city": "深圳"})
    sdk.user_set(distinct_id=player, properties={"seq": seq + 1, "items": ["a", "b"]})
    sdk.user_add(account_id=player, properties={"seq": seq + 2})
    sdk.track_update(player, None, "order", f"order_{seq}", {"seq": seq + 3, "amount": 1.1})
# The SDK writes both of these, and TE would take neither.
sdk.track(account_id="p", event_name="login", properties={"ratio": float("nan")})
sdk.track(account_id="p", event_name="not a name")
sdk.close()
