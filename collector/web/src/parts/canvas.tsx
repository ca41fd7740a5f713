// What the hand-drawn charts share.
import type { ComponentChildren, RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

export const FONT = "11px system-ui, sans-serif";

export function useWidth(element: RefObject<HTMLElement>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = () => setWidth(element.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    measure();
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, [element]);
  return width;
}

/** Clears the canvas, and makes its units CSS pixels. */
export function prepare(canvas: HTMLCanvasElement, width: number, height: number) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d")!;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return pen;
}

export interface Pointer {
  clientX: number;
  clientY: number;
}

/** Follows the pointer, on the side that has more room. */
export function Tooltip({ at, children }: { at: Pointer; children: ComponentChildren }) {
  const { clientX: x, clientY: y } = at;
  const style = {
    ...(x < innerWidth / 2 ? { left: x + 14 } : { right: innerWidth - x + 14 }),
    ...(y < innerHeight - 140 ? { top: y + 16 } : { bottom: innerHeight - y + 10 }),
  };
  return (
    <div class="tooltip" role="tooltip" style={style}>
      {children}
    </div>
  );
}
