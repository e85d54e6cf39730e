/**
 * A way into a machine that cutover closes by default: a login by password, its own port behind a balancer, the cloud's
 * metadata service for its containers, and a port that the user's own security groups restrict, which ours could open to all.
 * They are no machine inputs, so a release that has one open is not replaced for that.
 */
export type Door = "password" | "port" | "metadata" | "groups";
