// A result in words, before it is laid out for a terminal or for a job's summary. Its text is not cleaned yet.

export type Tone = "good" | "bad" | "notice";

export interface Row {
  label: string;
  text: string;
  tone?: Tone;
}

export interface Section {
  title: string;
  tone?: Tone;
  rows: Row[];
}

export interface Failure {
  message: string;
  diagnostics: string | null;
  /** What is serving now, and what to do next. */
  rows: Row[];
}

export interface Report {
  headline: string;
  tone: Tone;
  rows: Row[];
  sections: Section[];
  /** What to do next, after a success. */
  advice: Row[];
  failure: Failure | null;
}
