package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/textfile"
)

// isParquet looks only into a regular file, since a look would use up the start of a pipe.
func isParquet(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var magic [4]byte
	_, err = io.ReadFull(file, magic[:])
	return err == nil && string(magic[:]) == "PAR1"
}

func (f *promptFile) readParquet(path string) (err error) {
	// The library panics on some damaged files, and on schemas that it does not know.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the Parquet file cannot be read: %v", cause)
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	table, err := parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return fmt.Errorf("expected a whole Parquet file: %w", err)
	}
	var unpacked int64
	for _, group := range table.Metadata().RowGroups {
		unpacked += group.TotalByteSize
	}
	if unpacked > textfile.MaxSize {
		return textfile.ErrTooLarge
	}

	rows := parquet.NewReader(table)
	defer rows.Close()
	for n, size := 1, 0; size <= textfile.MaxSize; n++ {
		row := map[string]any{}
		if err := rows.Read(&row); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("row %d: %w", n, err)
		}
		e := entry{fields: openai.Fields{}, isRow: true}
		for name, value := range row {
			// What has no JSON form is missing. That is NaN, with which pandas marks a missing number.
			e.fields[name], _ = json.Marshal(value)
			size += len(e.fields[name])
		}
		if err := f.add(&e); err != nil {
			return fmt.Errorf("row %d: %w", n, err)
		}
	}
	return textfile.ErrTooLarge
}
