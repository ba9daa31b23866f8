package discovery

import "slices"

// cursor reads the part of MessagePack that memberlist writes: records of plain values.
// A MessagePack library does not serve here: it accepts more, and may allocate whatever size a message announces.
// After a failure there is nothing more to read.
type cursor struct {
	rest   []byte
	failed bool
}

// scalar is a number or a text. Nil and the booleans read as neither.
type scalar struct {
	number uint64
	text   []byte
}

func (c *cursor) fail() { c.rest, c.failed = nil, true }

func (c *cursor) endsWell() bool { return !c.failed && len(c.rest) == 0 }

func (c *cursor) take(size uint64) (taken []byte) {
	if size > uint64(len(c.rest)) {
		c.fail()
		return nil
	}
	taken, c.rest = c.rest[:size], c.rest[size:]
	return taken
}

// number reads so many bytes, big-endian.
func (c *cursor) number(size uint64) (n uint64) {
	for _, b := range c.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

// fields reads a map of up to 15 scalars. Their names must be letters, since the decoder
// searches for a name in a table where other bytes could make it match another.
func (c *cursor) fields(yield func(name []byte, value scalar) bool) {
	const smallMap = 0x80
	tag := c.number(1)
	if tag&0xf0 != smallMap {
		c.fail()
		return
	}
	for range tag - smallMap {
		name, value := c.scalar().text, c.scalar()
		if len(name) == 0 || slices.ContainsFunc(name, isNotLetter) {
			c.fail()
		}
		if c.failed || !yield(name, value) {
			return
		}
	}
}

func isNotLetter(b byte) bool { return (b < 'a' || b > 'z') && (b < 'A' || b > 'Z') }

// scalar reads a signed number as if it had no sign. No message has a negative one, and
// memberlist refuses such a count.
func (c *cursor) scalar() scalar {
	switch tag := c.number(1); {
	case tag <= 0x7f:
		return scalar{number: tag}
	case 0xcc <= tag && tag <= 0xd3: // of 1, 2, 4 or 8 bytes: unsigned, and then signed
		return scalar{number: c.number(1 << (tag % 4))}
	case 0xa0 <= tag && tag <= 0xbf:
		return scalar{text: c.take(tag - 0xa0)}
	case 0xd9 <= tag && tag <= 0xdb: // with a length of 1, 2 or 4 bytes
		return scalar{text: c.take(c.number(1 << (tag - 0xd9)))}
	case tag != 0xc0 && tag != 0xc2 && tag != 0xc3: // nil, false and true
		c.fail()
	}
	return scalar{}
}
