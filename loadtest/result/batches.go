package result

import "errors"

// The numbers of batches into which a run is cut.
const fewestBatches, mostBatches = 3, 10

// Why a run has no batches.
var (
	ErrNoRecords = errors.New("the records of its requests are not at hand")
	ErrTooShort  = errors.New("it lasted for less than three requests in a row")
)

// Batches cuts the judged time of a run into equal parts, and returns the rates and latencies of
// each. Requests that share the engine's steps or its queue are slow together, so they are not
// independent samples; parts that outlast a request nearly are. Records hold no ITL.
func (r *Run) Batches() ([]*Run, error) {
	if len(r.recordFiles) == 0 {
		return nil, ErrNoRecords
	}
	if r.E2E == nil || r.E2E.Mean == nil {
		return nil, ErrTooShort
	}
	whole := r.judgedPeriod()
	requestTimes := (whole.to - whole.from) / *r.E2E.Mean
	if !(requestTimes >= fewestBatches) {
		return nil, ErrTooShort
	}
	periods := make([]period, int(min(max(requestTimes/2, fewestBatches), mostBatches)))
	length := (whole.to - whole.from) / float64(len(periods))
	for i := range periods {
		periods[i].from, periods[i].to = whole.from+float64(i)*length, whole.from+float64(i+1)*length
	}
	err := r.eachRecord(func(record *Record) {
		for i := range periods {
			periods[i].add(record, nil)
		}
	})
	if err != nil {
		return nil, err
	}
	batches := make([]*Run, len(periods))
	for i := range periods {
		batches[i] = &Run{}
		periods[i].into(batches[i])
	}
	return batches, nil
}

// eachRecord reads the records of all of the run's shards again.
func (r *Run) eachRecord(each func(*Record)) error {
	if len(r.recordFiles) == 0 {
		return ErrNoRecords
	}
	for _, path := range r.recordFiles {
		if _, err := ReadRecords(path, RefuseBadLines, each); err != nil {
			return err
		}
	}
	return nil
}
