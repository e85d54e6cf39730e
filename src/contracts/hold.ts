// The orders that empty a machine of its visitors' connections, so that its address can move without loss.

export interface HoldProgress {
  /** How many connections are being waited for. */
  open: number;
  /** Whether the app has just answered a visitor. It is missing if the machine cannot tell. */
  isAnswering?: boolean | undefined;
}

interface Order {
  ports: number[];
  /** A client that has been silent for this long, or has had this long since keep-alive went off, counts as idle. */
  noticeMs: number;
  onProgress: (progress: HoldProgress) => void;
}

/** Its progress is reported at least twice a second. */
export interface WindDownOrder extends Order {
  /** The longest wait for a moment at which no long request is under way. */
  quietMs: number;
}

/** Its first progress shows that new connections have begun to wait. */
export interface HoldOrder extends Order {
  /** The hold's id, which must be higher than that of any earlier hold. */
  id: number;
  /** The hold ends this long after the call began, however late the call reaches the machine. */
  ms: number;
  /** Requests that are still under way this long after the call began are cut off. */
  boundMs: number;
}
