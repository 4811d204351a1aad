"""same_wire.py VARIABLE: checks our proto against the vendor's that the variable names."""

import re
import sys

from client import methods

NOT_SERVED = re.compile("Config")
# Progress messages, which we do not send.
NOT_SENT = {"log"}


def compare(theirs, ours):
    for field in theirs.fields:
        if field.name not in NOT_SENT:
            own = ours.fields_by_number[field.number]
            shapes = [(one.name, one.type, one.is_repeated, bool(one.containing_oneof)) for one in (field, own)]
            assert shapes[0] == shapes[1], (field.full_name, shapes)
            if field.message_type:
                compare(field.message_type, own.message_type)


served = {name: method for name, method in methods(sys.argv[1]).items() if not NOT_SERVED.search(name)}
for name, method in served.items():
    own = methods("")[name]
    assert method.full_name == own.full_name
    compare(method.input_type, own.input_type)
    compare(method.output_type, own.output_type)
print(len(served), "calls agree")
