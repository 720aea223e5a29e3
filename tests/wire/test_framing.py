import itertools

from hypothesis import strategies as st
from twisted.trial.unittest import SynchronousTestCase

from agentbridge.errors import ProtocolError
from agentbridge.wire import framing
from tests.wire.properties import for_all, json_values

LONGEST = 200

records = st.dictionaries(st.text(max_size=3), json_values, max_size=3)
frames = st.tuples(records, st.binary(max_size=40))
cuts = st.lists(st.integers(1, 60), min_size=1, max_size=8)


def encoded(record, attachment):
    return b"".join(framing.encode(record, [attachment] if attachment else []))


def read(stream, sizes=None, *, longest=LONGEST, binary=True, eagerly=True):
    """The records and attachments in `stream`, fed in parts of these sizes, and then "refused" if it is."""
    deframer, found, at = framing.Deframer(longest), [], 0
    deframer.binary = binary
    try:
        for size in itertools.cycle(sizes or [len(stream)]):
            deframer.feed(stream[at : at + size])
            at += size
            if eagerly or at >= len(stream):
                found += iter(deframer.next, None)
            elif frame := deframer.next():
                found.append(frame)
            if at >= len(stream):
                break
    except ProtocolError:
        found.append(None)
    return [(frame.record, bytes(frame.attachment)) if frame else "refused" for frame in found]


class DeframerTests(SynchronousTestCase):
    @for_all(st.lists(frames, max_size=6), cuts, st.booleans())
    def test_what_is_encoded_comes_back_however_it_is_cut(self, sent, sizes, eagerly):
        stream = b"".join(encoded(*frame) for frame in sent)
        self.assertEqual(read(stream, sizes, longest=10**6, eagerly=eagerly), sent)

    @for_all(
        st.lists(frames.map(lambda frame: encoded(*frame)) | st.binary(max_size=300), max_size=6), cuts, st.booleans()
    )
    def test_cutting_does_not_change_the_verdict_on_a_bad_stream(self, parts, sizes, binary):
        stream = b"".join(parts)
        self.assertEqual(read(stream, sizes, binary=binary), read(stream, binary=binary))

    def test_the_longest_line_does_not_count_its_end(self):
        self.assertEqual(read(b"{}".ljust(LONGEST) + b"\n"), [({}, b"")])
        self.assertEqual(read(b"{}".ljust(LONGEST + 1)), ["refused"])

    def test_a_frame_that_is_too_long_is_refused_by_its_header(self):
        self.assertEqual(read(encoded({}, bytes(LONGEST - 2))), [({}, bytes(LONGEST - 2))])
        self.assertEqual(read(encoded({}, bytes(LONGEST - 1))[:9]), ["refused"])

    def test_binary_frames_must_have_been_agreed(self):
        self.assertEqual(read(encoded({}, b"\n"), binary=False), ["refused"])

    def test_a_record_is_one_json_object_in_utf8(self):
        deep = b'{"a":' + b"[" * 10**5 + b"]" * 10**5 + b"}"
        for text in (
            b"",
            b"[]",
            b"{}{}",
            b'{"a":NaN}',
            b'{"a":"\xff"}',
            b"\xef\xbb\xbf{}",
            "{}".encode("utf-16"),
            deep,
        ):
            self.assertEqual(read(text + b"\n", longest=10**6), ["refused"], text[:20])

    def test_a_lone_surrogate_is_read_and_written_escaped(self):
        self.assertEqual(read(framing.encode_line({"a": "\ud83d"})), [({"a": "\ud83d"}, b"")])
        self.assertEqual(read(b'{"a":"\\ud83d"}\n'), [({"a": "\ud83d"}, b"")])

    def test_memory_is_used_again_only_once_nothing_views_it(self):
        deframer = framing.Deframer()
        deframer.binary = True

        def receive(content):
            deframer.feed(b"".join(framing.encode({}, [content])))
            return deframer.next().attachment[1:]

        first, second = receive(b"aaaa"), receive(b"bbbb")
        self.assertEqual((bytes(first), bytes(second)), (b"aaa", b"bbb"))
        memory = second.obj
        del second
        third = receive(b"cccc")
        self.assertIs(third.obj, memory)
        self.assertEqual((bytes(first), bytes(third)), (b"aaa", b"ccc"))
