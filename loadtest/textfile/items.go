package textfile

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Items calls each with every item of a JSON list, until it returns an error.
// The item is valid only during the call.
func Items(r *bufio.Reader, each func(item []byte) error) error {
	list := json.NewDecoder(r)
	if _, err := list.Token(); err != nil {
		return err
	}
	var item json.RawMessage
	n := 1
	for ; list.More(); n++ {
		if err := list.Decode(&item); err != nil {
			return fmt.Errorf("item %d: %w; expected a whole JSON list", n, err)
		}
		if err := each(item); err != nil {
			return fmt.Errorf("item %d: %w", n, err)
		}
	}
	if _, err := list.Token(); err != nil {
		return fmt.Errorf("item %d: expected the end of the list; is the file cut short?", n)
	}
	if _, err := list.Token(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("expected nothing after the list of %d items", n-1)
	}
	return nil
}
