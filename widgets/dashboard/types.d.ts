import type { ChatView, Frame } from "../chat/view.js";
import type { Ask, Model } from "../shared/channel.js";

export type Row = Protocol.Entry & { sortedAt: number; searchedText: string };
export type Grouping = "status" | "project" | "department" | "group";
/** Where a group's new chats go. */
export type Place = Pick<Protocol.NewChat, "folder" | "department">;
export type OpenCommand = Protocol.OpenRow | Protocol.OpenRun | Protocol.NewChat | Protocol.ChatHere;

export interface Group {
  id: string;
  name: string;
  rows: Row[];
  closed?: boolean;
  empty?: string;
  place?: Place;
}

/** What JupyterLab's panel adds to a dashboard. */
export interface InPanel extends Frame {
  reveal(): void;
  onChange(): void;
}

/** What the parts of a dashboard can ask of it. */
export interface Dashboard {
  root: HTMLElement;
  model: Model;
  panel?: InPanel;
  store: { state: Protocol.DashboardState };
  list: { node: HTMLElement; enter(): void; openGroup(id: string): void };
  ask: Ask<Protocol.DashboardCommand>;
  /** Asks, and shows a failure. */
  send: Ask<Protocol.DashboardCommand, undefined>;
  /** A failure stays until it is dismissed. */
  say(text: string, failed?: boolean, undo?: () => unknown): void;
  /** Shows a failure. */
  attempt<T>(work: Promise<T>): Promise<T | undefined>;
  openChat(command: OpenCommand): Promise<ChatView | undefined>;
  showList(): void;
  openRow(row: Row, toType: boolean): Promise<void>;
  drawList(): void;
  groupBy(grouping: Grouping): void;
}
