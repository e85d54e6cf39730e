/**
 * A door is a way into a machine that cutover closes by default. "password" is an SSH login by password. "port" is the
 * machine's own port, when it is behind a balancer. "metadata" is the cloud's metadata service, as reached from
 * containers. "groups" is a port that the user's own security groups restrict, and that cutover's group would open to
 * everyone. Doors are not machine inputs, so a release is never replaced just because it has one open.
 */
export type Door = "password" | "port" | "metadata" | "groups";
