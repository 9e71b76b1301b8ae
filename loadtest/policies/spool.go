package policies

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"os"
	"slices"
)

// A spool keeps a run's requests in a temporary file, so that a long run needs little memory.
// Requests are added, then sorted once, and then read any number of times.
type spool struct {
	file    *os.File
	writer  *bufio.Writer
	size    int64
	scratch []byte
	// places has one for each request, until they are sorted.
	places []place
	// err is the first error of the file. Reading yields nothing after one.
	err error
}

// A place is where a request lies in the unsorted file.
type place struct {
	dispatch     float64
	offset, size int64
}

const spoolBuffer = 256 << 10

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "booster-policies-")
	if err != nil {
		return nil, err
	}
	// Where the system lets an open file be removed, not even a kill leaves it behind.
	_ = os.Remove(file.Name())
	return &spool{file: file, writer: bufio.NewWriterSize(file, spoolBuffer)}, nil
}

func (s *spool) close() {
	_ = s.file.Close() // Nothing in it is needed any more.
	_ = os.Remove(s.file.Name())
}

func (s *spool) add(q *request) {
	s.scratch = q.encode(s.scratch[:0])
	s.places = append(s.places, place{q.dispatch, s.size, int64(len(s.scratch))})
	s.size += int64(len(s.scratch))
	_, _ = s.writer.Write(s.scratch) // Flush returns the error.
}

// sort copies the requests, in order of dispatch, to the second half of the file.
func (s *spool) sort() error {
	if err := s.writer.Flush(); err != nil {
		return err
	}
	slices.SortFunc(s.places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.dispatch, b.dispatch), cmp.Compare(a.offset, b.offset))
	})
	s.writer.Reset(io.NewOffsetWriter(s.file, s.size))
	for _, p := range s.places {
		s.scratch = slices.Grow(s.scratch[:0], int(p.size))[:p.size]
		if _, err := s.file.ReadAt(s.scratch, p.offset); err != nil {
			return err
		}
		_, _ = s.writer.Write(s.scratch) // Flush returns the error.
	}
	s.places = nil
	return s.writer.Flush()
}

// all yields the requests in order of dispatch. Each is valid only until the next.
func (s *spool) all(yield func(*request) bool) {
	reader := bufio.NewReaderSize(io.NewSectionReader(s.file, s.size, s.size), spoolBuffer)
	var (
		q    request
		size [4]byte
		data []byte
	)
	for left := s.size; left > 0 && s.err == nil; left -= int64(len(size) + len(data)) {
		if _, s.err = io.ReadFull(reader, size[:]); s.err != nil {
			return
		}
		n := int(binary.LittleEndian.Uint32(size[:]))
		data = slices.Grow(data[:0], n)[:n]
		if _, s.err = io.ReadFull(reader, data); s.err != nil {
			return
		}
		if q.decode(data); !yield(&q) {
			return
		}
	}
}

func (q *request) times() [7]*float64 {
	return [...]*float64{&q.dispatch, &q.firstToken, &q.finish, &q.decided, &q.ttft, &q.tpot, &q.e2e}
}

func (q *request) counts() [4]*int32 { return [...]*int32{&q.number, &q.worker, &q.input, &q.cached} }

func (q *request) texts() [3]*[]byte { return [...]*[]byte{&q.id, &q.session, &q.blocks} }

// encode appends the size of what follows, and then what decode reads. data must be empty.
func (q *request) encode(data []byte) []byte {
	data = append(data, 0, 0, 0, 0, byte(q.outcome))
	for _, v := range q.times() {
		data = binary.LittleEndian.AppendUint64(data, math.Float64bits(*v))
	}
	for _, v := range q.counts() {
		data = binary.LittleEndian.AppendUint32(data, uint32(*v))
	}
	for _, v := range q.texts() {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(*v))), *v...)
	}
	binary.LittleEndian.PutUint32(data, uint32(len(data)-4))
	return data
}

// decode keeps parts of data.
func (q *request) decode(data []byte) {
	q.outcome, data = outcome(data[0]), data[1:]
	for _, v := range q.times() {
		*v, data = math.Float64frombits(binary.LittleEndian.Uint64(data)), data[8:]
	}
	for _, v := range q.counts() {
		*v, data = int32(binary.LittleEndian.Uint32(data)), data[4:]
	}
	for _, v := range q.texts() {
		end := 4 + binary.LittleEndian.Uint32(data)
		*v, data = data[4:end], data[end:]
	}
}
