package room

// Within takes from the sheet whatever another of the same Snapshot lacks, so that what fits here fits there too.
func (s *Sheet) Within(other *Sheet) {
	for i, a := range s.left {
		b := other.left[i]
		s.left[i] = Size{
			Pods: min(a.Pods, b.Pods), GPUs: min(a.GPUs, b.GPUs), MilliCPU: min(a.MilliCPU, b.MilliCPU),
			Memory: min(a.Memory, b.Memory), Disk: min(a.Disk, b.Disk),
		}
	}
}
