package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/chaos/guest"
	"github.com/nebula/nebula/tests/clouds/ec2"
)

// item is anything that either cloud ever made.
type item struct {
	Kind, ID string
	// Key is an instance's ownership tags. Other kinds have only an install.
	Key         providers.Key
	Made, Ended time.Time
	// Changed means that it was tagged, or attached to a second instance, after it was made.
	Changed bool
}

const instanceKind = "instance"

// readLedgers returns all that the clouds made, and searches what they were told for secrets.
func (w *world) readLedgers() (items []item) {
	onEC2, onModal := w.ec2.Ledger(), w.modal.Ledger()
	add := func(kind, id, install string, made, ended time.Time) *item {
		items = append(items, item{Kind: kind, ID: id, Key: providers.Key{Install: install}, Made: made, Ended: ended})
		return &items[len(items)-1]
	}
	for _, i := range onEC2.Instances {
		it := add(instanceKind, i.ID, "", i.Launched, i.Ended)
		it.Key, _ = providers.KeyFromTags(i.Tags)
		it.Changed = i.Tags[v1alpha1.Group+"/bootstrapped"] != ""
		for _, root := range i.Volumes {
			add("root volume", root.ID, i.Tags[providers.TagInstall], i.Launched, when(root.DeleteOnTermination, i.Ended))
		}
	}
	for _, d := range onEC2.Disks {
		add("disk", d.ID, d.Tags[providers.TagInstall], d.Created, d.Deleted).Changed = len(d.Instances) > 1
	}
	for _, t := range onEC2.Templates {
		add("launch template", t.ID, t.Tags[providers.TagInstall], t.Created, t.Deleted)
	}
	for _, g := range onEC2.Groups {
		add("security group", g.ID, g.Tags[providers.TagInstall], g.Created, g.Deleted)
	}
	for _, box := range onModal.Sandboxes {
		add(instanceKind, box.ID, "", box.Created, box.Ended).Key = guest.SandboxKey(box)
	}
	for _, v := range onModal.Volumes {
		add("disk", v.Name, when(strings.Contains(v.Name, neighbour), neighbour), v.Created, v.Deleted)
	}

	// JSON has user data in base64, which search knows.
	w.history.search("EC2's tags, templates or user data", w.encode(ec2.Ledger{Instances: onEC2.Instances, Templates: onEC2.Templates, Groups: onEC2.Groups, Disks: onEC2.Disks}))
	w.history.search("Modal's sandboxes or builds", w.encode(onModal))
	return items
}

func (w *world) encode(value any) []byte {
	text, err := json.Marshal(value)
	w.Expect(err).NotTo(HaveOccurred())
	return text
}

// keep writes records beside the managers' log, one to a line, for whoever has to explain a failure.
func keep[T any](w *world, name string, records []T) {
	var lines []byte
	for _, record := range records {
		lines = append(append(lines, w.encode(record)...), '\n')
	}
	w.Expect(os.WriteFile(filepath.Join(w.dir, name+".jsonl"), lines, 0o600)).To(Succeed())
}
