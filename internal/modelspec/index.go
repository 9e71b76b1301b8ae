package modelspec

import (
	"encoding/json"
	"errors"
	"io"
	"os"
)

const maxIndexBytes = 256 << 20

// An index names the shards of a checkpoint.
type index struct {
	shards map[string]bool
	// statedBytes is the index's own total.
	statedBytes float64
}

// size prefers the shards on disk to the stated total. A tool that quantizes a
// checkpoint may leave the old total in place, so that one is not used.
func (x index) size(folder string, quantized bool) int64 {
	var total int64
	for shard := range x.shards {
		size := fileSize(folder, shard)
		if size < 0 && quantized {
			return 0
		}
		if size < 0 {
			return int64(min(max(x.statedBytes, 0), 1<<60))
		}
		total += size
	}
	return total
}

// readIndex streams the file, which can name a hundred thousand tensors.
func readIndex(path string) (index, error) {
	file, err := os.Open(path)
	if err != nil {
		return index{}, err
	}
	defer file.Close()
	x := index{shards: map[string]bool{}}
	d := json.NewDecoder(io.LimitReader(file, maxIndexBytes))
	err = eachMember(d, func(key json.Token) error {
		switch key {
		case "weight_map":
			return eachMember(d, func(json.Token) error {
				var shard string
				err := d.Decode(&shard)
				x.shards[shard] = true
				return err
			})
		case "metadata":
			return d.Decode(&struct {
				Total *float64 `json:"total_size"`
			}{&x.statedBytes})
		default:
			return d.Decode(new(json.RawMessage))
		}
	})
	if err != nil {
		return index{}, errors.New("not a weight index in JSON of up to 256 MiB; download it again")
	}
	return x, nil
}

// eachMember calls readValue with each key of the object that comes next.
func eachMember(d *json.Decoder, readValue func(key json.Token) error) error {
	if start, err := d.Token(); err != nil || start != json.Delim('{') {
		return errors.Join(err, errors.New("no object"))
	}
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return err
		}
		if err := readValue(key); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}
