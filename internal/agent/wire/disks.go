package wire

// DiskDevices is the attribute of a Disk's CSI volume in which the provider lists, separated by spaces,
// the paths at which its block device may appear.
const DiskDevices = "devices"
