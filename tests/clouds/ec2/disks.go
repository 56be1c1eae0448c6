package ec2

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"
)

// Disk is a volume that was made by itself, and not with an instance.
type Disk struct {
	Scope
	Volume
	Zone string
	// Instances are the IDs of those that it has been attached to, in order.
	Instances        []string
	Created, Deleted time.Time
}

// diskMachine is a Machine that can be given a block device.
type diskMachine interface {
	Attach(ctx context.Context, volumeID string, content *os.File) error
}

type disk struct {
	Disk
	visible time.Time
	// host is the last instance that it was attached to, and attached whether that has its device yet.
	host     *instance
	attached bool
	// content is a file with no name, so that it cannot outlive the process. A disk has one once a machine needs it.
	content *os.File
}

func (d *disk) id() string { return d.ID }

// instanceID is empty for a disk that is free. Termination detaches, and a stop does not.
func (d *disk) instanceID() string {
	if d.host == nil || d.host.State == Terminated {
		return ""
	}
	return d.host.ID
}

func (d *disk) discard() {
	if d.content != nil {
		_ = d.content.Close()
	}
}

func (s *Server) disksOf(r *request) []*disk {
	return where(s.disks, func(d *disk) bool { return d.Scope == r.Scope && d.Deleted.IsZero() && !r.now.Before(d.visible) })
}

func (s *Server) disk(r *request) (*disk, *Error) {
	disks, failure := named(s.disksOf(r), []string{r.get("VolumeId")}, (*disk).id, "InvalidVolume.NotFound")
	if failure != nil {
		return nil, failure
	}
	return disks[0], nil
}

func (s *Server) createVolume(r *request) (document, *Error) {
	return s.once(r, func() (document, *Error) {
		tags, failure := s.creationTags(r, "volume")
		d := &disk{visible: r.now.Add(s.faults.Lag), Disk: Disk{Scope: r.Scope, Zone: r.get("AvailabilityZone"), Created: r.now, Volume: Volume{
			ID: s.newID("vol"), Type: cmp.Or(r.get("VolumeType"), "gp2"), GiB: r.number("Size"), Encrypted: r.get("Encrypted") == "true", Tags: tags["volume"],
		}}}
		switch {
		case failure != nil:
			return "", failure
		case !slices.ContainsFunc(Subnets(r.Scope), func(n Subnet) bool { return n.Zone == d.Zone }):
			return "", refuse("InvalidZone.NotFound", "The zone '%s' does not exist.", d.Zone)
		case d.GiB < 1 || d.GiB > 16<<10:
			return "", refuse("InvalidParameterValue", "A volume has from 1 GiB to 16 TiB.")
		}
		s.disks = append(s.disks, d)
		return text("volumeId", d.ID) + text("status", "creating"), nil
	})
}

func (s *Server) attachVolume(r *request) (document, *Error) {
	d, noDisk := s.disk(r)
	hosts, noHost := s.visible(r, []string{r.get("InstanceId")})
	if failure := cmp.Or(noDisk, noHost); failure != nil {
		return "", failure
	}
	host, device := hosts[0], r.get("Device")
	switch {
	case d.instanceID() != "":
		return "", refuse("VolumeInUse", "%s is already attached to an instance", d.ID)
	case host.State != Running:
		return "", refuse("IncorrectState", "Instance '%s' is not 'running'.", host.ID)
	case host.Zone != d.Zone:
		return "", refuse("InvalidVolume.ZoneMismatch", "The volume '%s' is not in the same availability zone as instance '%s'", d.ID, host.ID)
	case slices.ContainsFunc(s.disks, func(o *disk) bool { return o.host == host && o.Device == device }):
		return "", refuse("InvalidParameterValue", "Attachment point %s is already in use", device)
	}
	machine, booted := host.machine.(diskMachine)
	if booted && d.content == nil {
		var err error
		if d.content, err = sparseFile(int64(d.GiB) << 30); err != nil {
			return "", refuse("InternalError", "%v", err)
		}
	}
	d.host, d.Device, d.attached, d.Instances = host, device, !booted, append(slices.Clip(d.Instances), host.ID)
	if booted {
		s.running.Go(func() {
			err := machine.Attach(s.ctx, d.ID, d.content)
			s.locked(func() {
				if err != nil {
					host.Error = err.Error()
					host.shutDown(ReasonFailed)
				}
				d.attached = d.attached || err == nil && d.host == host
			})
		})
	}
	return text("volumeId", d.ID) + text("status", "attaching"), nil
}

func sparseFile(size int64) (*os.File, error) {
	file, err := os.CreateTemp("", "nebula-volume-")
	if err != nil {
		return nil, err
	}
	return file, cmp.Or(os.Remove(file.Name()), file.Truncate(size))
}

func (s *Server) deleteVolume(r *request) (document, *Error) {
	d, failure := s.disk(r)
	if failure != nil {
		return "", failure
	}
	if id := d.instanceID(); id != "" {
		return "", refuse("VolumeInUse", "Volume %s is currently attached to %s", d.ID, id)
	}
	d.Deleted = r.now
	d.discard()
	return text("return", true), nil
}

func (s *Server) describeVolumes(r *request) (document, *Error) {
	return listing[*disk]{
		name: "volumeSet", id: (*disk).id, tags: func(d *disk) Tags { return d.Tags }, maxPage: 500,
		fields: map[string]func(*disk) string{"volume-id": (*disk).id, "attachment.instance-id": (*disk).instanceID},
		render: func(d *disk) document {
			volume := join(text("volumeId", d.ID), text("size", d.GiB), text("availabilityZone", d.Zone), d.Tags.document())
			if d.instanceID() == "" {
				return volume + text("status", "available")
			}
			state := map[bool]string{false: "attaching", true: "attached"}[d.attached]
			return volume + text("status", "in-use") + el("attachmentSet", el("item", text("instanceId", d.host.ID), text("device", d.Device), text("status", state)))
		},
	}.answer(s, r, s.disksOf(r))
}
